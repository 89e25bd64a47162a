"""Source locations, findings and the rule registry."""
