"""Getting log entries to the database by way of the spool, a buffer on the server's disk."""
