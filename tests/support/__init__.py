"""Helpers shared by the tests: throwaway servers, real Graftwood processes and a client."""
