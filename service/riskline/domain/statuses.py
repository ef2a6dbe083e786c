"""Which gRPC status stands for which error, for the server and the client alike."""

from grpc import StatusCode

from riskline.domain import errors

CODES: dict[type[errors.RisklineError], StatusCode] = {
    errors.InvalidInputError: StatusCode.INVALID_ARGUMENT,
    errors.NotFoundError: StatusCode.NOT_FOUND,
    errors.RequestReusedError: StatusCode.ALREADY_EXISTS,
    errors.ConflictError: StatusCode.FAILED_PRECONDITION,
    errors.UnauthenticatedError: StatusCode.UNAUTHENTICATED,
    errors.PermissionDeniedError: StatusCode.PERMISSION_DENIED,
    errors.OverloadedError: StatusCode.RESOURCE_EXHAUSTED,
    errors.UnavailableError: StatusCode.UNAVAILABLE,
}
ERRORS = {code: error for error, code in CODES.items()}
