"""Making, editing, measuring and comparing a model's versions, for jobs and routes alike."""
