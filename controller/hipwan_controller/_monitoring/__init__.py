"""What tells others how the network is: alarms, metrics and health, and their ways out."""
