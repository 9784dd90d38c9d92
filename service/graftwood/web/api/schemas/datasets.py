from marshmallow import Schema, fields, validate


class RowsQuerySchema(Schema):
    limit = fields.Integer(load_default=20, validate=validate.Range(1, 1000))
    cursor = fields.Integer(load_default=0, validate=validate.Range(0, 2**31 - 1))
