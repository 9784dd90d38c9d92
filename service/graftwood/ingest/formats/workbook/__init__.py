"""Workbooks: xlsx, xls and ods. Each is surveyed here, and then read by fastexcel."""

from graftwood.ingest.formats.workbook.read import read_workbook

__all__ = ["read_workbook"]
