"""Two replicas, Redis, PostgreSQL and two targets under mixed traffic, while each part fails in turn."""
