"""What each kind of job checks and does, one module each."""
