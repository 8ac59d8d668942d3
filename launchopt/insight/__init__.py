"""What launchopt did and why, for people: from the cache to tables, sentences and a page."""
