!> Usage: fortran-tests CASE
!> Runs one case, in a directory with the models of tests/python/test_fortran.py.
program fortran_tests
    use, intrinsic :: iso_fortran_env, only: real32, real64
    use clmlp, only: clmlp_net
    use handle_cases, only: check_copies, check_shared_net, check_threads
    use port_cases, only: check_integer_input, check_loading, check_random_state, &
        check_several_ports
    use real32_cases, only: check_real32_arrays => check_arrays
    use real64_cases, only: check_real64_arrays => check_arrays
    implicit none

    character(len=32) :: case_name
    type(clmlp_net) :: net

    call get_command_argument(1, case_name)
    select case (case_name)
    case ("float32")
        call net%load("float32.onnx")
        call check_arrays(computes_in_float64=.false.)
    case ("float64")
        call net%load("float64.onnx")
        call check_arrays(computes_in_float64=.true.)
    case ("widened")
        call net%load("float32.onnx", precision=real64)
        call check_arrays(computes_in_float64=.true.)
    case ("narrowed")
        call net%load("float64.onnx", precision=real32)
        call check_arrays(computes_in_float64=.false.)
    case ("loading")
        call check_loading()
    case ("several_ports")
        call check_several_ports()
    case ("integer_input")
        call check_integer_input()
    case ("random_state")
        call check_random_state()
    case ("copies")
        call check_copies()
    case ("threads")
        call check_threads()
    case ("shared_net")
        call check_shared_net()
    case ("without_stat")
        call net%load("missing.onnx")
    case default
        error stop "unknown case"
    end select
    call net%destroy()
    print "(a)", "passed"

contains

    subroutine check_arrays(computes_in_float64)
        logical, intent(in) :: computes_in_float64

        call check_real32_arrays(net, computes_in_float64)
        call check_real64_arrays(net, computes_in_float64)
    end subroutine check_arrays
end program fortran_tests
