"""What several kinds of job share: checks of a request, and the storing of a version."""
