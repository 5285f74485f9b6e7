!> The cases of kind_cases.inc on real64 arrays.
module real64_cases
    use, intrinsic :: iso_fortran_env, only: real64, wp => real64
    use clmlp, only: CLMLP_ERROR_ARGUMENT, CLMLP_OK, clmlp_net
    use support, only: FLOAT32_TOLERANCE, FLOAT64_TOLERANCE, INPUT_WIDTH, OUTPUT_WIDTH, &
        assert_close, assert_error, assert_true, compute_jacobians, compute_outputs, &
        generate_inputs, get_nan
    implicit none
    private
    include "kind_cases.inc"
end module real64_cases
