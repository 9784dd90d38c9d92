"""The learner: tables, growing, pruning and predicting. It knows nothing of the service."""
