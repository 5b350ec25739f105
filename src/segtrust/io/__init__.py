"""Files and arrays to frames, pairing by name, label schemes, the model file and exports."""
