"""What can be done with a version without a job, and what jobs share with that."""
