"""Using a log to find a better version: replaying one over it, and making a dataset of it."""
