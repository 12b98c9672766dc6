"""Every accepted layout, turned into sequences once and back once."""
