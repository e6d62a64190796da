"""`hipwan-lab chaos`: random faults in a lab, while the rules of the design are checked."""
