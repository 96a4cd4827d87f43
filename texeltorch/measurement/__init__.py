"""From label images to tables of sizes and shapes."""
