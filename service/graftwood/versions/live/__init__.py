"""What a model did in production: its logged answers, and what came of them."""
