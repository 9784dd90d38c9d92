"""What API processes poll for, and the counts of traffic that they write back."""
