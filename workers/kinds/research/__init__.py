"""Research: answer, criticise, search, and revise with citations."""
