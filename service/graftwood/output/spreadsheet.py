from graftwood.output.files import *  # noqa: F403
