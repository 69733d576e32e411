"""What lies between the SMs and their data. Here every step of a request is an event."""
