"""How sure a number is: intervals, paired tests and agreement between annotators."""
