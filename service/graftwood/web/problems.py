"""Goes when nothing imports it."""

from graftwood.web.responses import PROBLEM_JSON as PROBLEM_JSON
from graftwood.web.responses import STATUSES as STATUSES
from graftwood.web.responses import ForbiddenError as ForbiddenError
from graftwood.web.responses import MalformedError as MalformedError
from graftwood.web.responses import MediaTypeError as MediaTypeError
from graftwood.web.responses import UnauthorizedError as UnauthorizedError
from graftwood.web.responses import advise_retry as advise_retry
from graftwood.web.responses import describe as describe
from graftwood.web.responses import render_problem as render_problem
