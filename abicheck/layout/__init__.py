"""Class layouts: what TensorFlow's headers say of them, and what a library's code relies on."""
