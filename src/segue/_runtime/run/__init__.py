"""What a step is given: the loop, the budgets and today's declarations."""
