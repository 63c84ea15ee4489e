"""Linux with glibc: a model of ld.so."""
