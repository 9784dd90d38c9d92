"""Background jobs: their states in the database, running them, and recovering lost ones."""
