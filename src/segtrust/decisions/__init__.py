"""From estimates to decisions: what to keep, what to distrust, and what to label. Arrays and tables in and out."""
