"""Asks the decoder which instruction set an x86-64 instruction belongs to."""

import iced_x86

_NAMES = {number: name for name, number in vars(iced_x86.CpuidFeature).items() if name.isupper()}


def features_at(code: bytes, position: int) -> list[str]:
    """Name the instruction sets of the instruction at a position, if one starts there."""
    decoder, instruction = iced_x86.Decoder(64, code), iced_x86.Instruction()
    while decoder.position < position and decoder.can_decode:
        decoder.decode_out(instruction)
    if decoder.position != position:
        return []
    decoder.decode_out(instruction)
    return [] if instruction.is_invalid else [_NAMES[n] for n in instruction.cpuid_features()]
