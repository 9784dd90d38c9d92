"""What each tab of a version's page shows. `table.py` lists them."""
