"""What is done with labelled frames besides fitting: evaluating, comparing, searching and auditing."""
