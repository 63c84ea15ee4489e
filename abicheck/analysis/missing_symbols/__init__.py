"""Why a symbol is missing."""
