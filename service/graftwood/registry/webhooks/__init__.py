"""Who is to be told of what, the messages on their way, and the alerts that are firing."""
