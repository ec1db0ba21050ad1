"""From a study's tables to its visits, from studies to one long table, and exclusions."""
