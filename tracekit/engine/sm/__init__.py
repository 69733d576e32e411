"""What lies inside one SM. While SMs run, each changes only its own records and its `Worker`."""
