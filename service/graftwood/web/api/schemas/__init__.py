"""What each request may hold and each answer does. The OpenAPI document is made from these."""
