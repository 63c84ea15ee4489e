// Clang includes this in every CUDA source, to mend its declarations. The real one, from cuRAND,
// comes earlier on the search path if the project has it.
