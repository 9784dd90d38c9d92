"""Reading xlsx, xls and ods workbooks.

Each is first scanned (its survey) for its size and for what fastexcel does not report. Then
fastexcel reads its cells.
"""

from graftwood.ingest.formats.workbook.read import read_workbook

__all__ = ["read_workbook"]
