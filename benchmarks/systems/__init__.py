"""What is measured: steptrace on each engine, two peers, and a floor."""
