!> Assertions, and the float64 reference for the model y = tanh(W x + b) of test_fortran.py.
module support
    use, intrinsic :: ieee_arithmetic, only: ieee_quiet_nan, ieee_value
    use, intrinsic :: iso_fortran_env, only: error_unit, real64
    implicit none
    public

    integer, parameter :: INPUT_WIDTH = 3, OUTPUT_WIDTH = 2
    real(real64), parameter :: FLOAT32_TOLERANCE = 1e-5_real64, FLOAT64_TOLERANCE = 1e-13_real64
    real(real64), parameter :: WEIGHTS(INPUT_WIDTH, OUTPUT_WIDTH) = &
        reshape([1, -2, 3, -4, 5, 6]/8.0_real64, [INPUT_WIDTH, OUTPUT_WIDTH])
    real(real64), parameter :: BIAS(OUTPUT_WIDTH) = [1, -2]/8.0_real64

contains

    subroutine assert_true(condition, description)
        logical, intent(in) :: condition
        character(len=*), intent(in) :: description

        if (condition) return
        write (error_unit, "(2a)") "assertion failed: ", description
        error stop 2
    end subroutine assert_true

    !> NaN fails the comparison.
    subroutine assert_close(actual, expected, tolerance, description)
        real(real64), intent(in) :: actual(:), expected(:), tolerance
        character(len=*), intent(in) :: description

        call assert_true(size(actual) == size(expected), description//": size")
        call assert_true(all(abs(actual - expected) <= tolerance), description)
    end subroutine assert_close

    subroutine assert_error(stat, errmsg, expected_stat, expected_text)
        integer, intent(in) :: stat, expected_stat
        character(len=*), intent(in) :: errmsg, expected_text

        call assert_true(stat == expected_stat .and. index(errmsg, expected_text) > 0, &
            "expected the error '"//expected_text//"', actual '"//trim(errmsg)//"'")
    end subroutine assert_error

    real(real64) function get_nan()
        get_nan = ieee_value(0.0_real64, ieee_quiet_nan)
    end function get_nan

    !> The values are not representable in float32.
    function generate_inputs(row_count) result(x)
        integer, intent(in) :: row_count
        real(real64) :: x(INPUT_WIDTH, row_count)
        integer :: i

        x = reshape([(sin(real(i, real64)), i=1, size(x))], shape(x))
    end function generate_inputs

    function compute_outputs(x) result(y)
        real(real64), intent(in) :: x(:, :)
        real(real64) :: y(OUTPUT_WIDTH, size(x, 2))

        y = tanh(matmul(transpose(WEIGHTS), x) + spread(BIAS, 2, size(x, 2)))
    end function compute_outputs

    function compute_jacobians(x) result(jacobians)
        real(real64), intent(in) :: x(:, :)
        real(real64) :: jacobians(INPUT_WIDTH, OUTPUT_WIDTH, size(x, 2))

        jacobians = spread(WEIGHTS, 3, size(x, 2))*spread(1 - compute_outputs(x)**2, 1, INPUT_WIDTH)
    end function compute_jacobians
end module support
