"""What can be done with a dataset without a job: upload, look, read again, delete."""
