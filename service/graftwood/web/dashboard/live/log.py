"""TO FILL."""

from flask import Blueprint

pages = Blueprint("log", __name__)
