"""What makes an effect happen once for each time that the program says, in order."""
