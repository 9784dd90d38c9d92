"""What is stored: datasets, models, versions, aliases, keys and the rows of jobs."""
