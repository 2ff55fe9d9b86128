"""A refund agent, the simulated shop that it works for, and four weeks of its traffic."""
