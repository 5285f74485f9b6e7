!> Reports errors as Fortran's own statements do. Internal procedures take an `error` whose status
!> is CLMLP_OK on entry, and change it only on failure.
module clmlp_errors
    use, intrinsic :: iso_c_binding, only: c_int, c_loc, c_null_char, c_ptr
    use, intrinsic :: iso_fortran_env, only: error_unit
    use clmlp_c_api, only: CLMLP_ERROR_ARGUMENT, CLMLP_OK, c_error
    use clmlp_strings, only: read_c_string
    implicit none
    private
    public :: set_error, reject_argument, report_status

contains

    subroutine set_error(error, status, message)
        type(c_error), intent(inout) :: error
        integer(c_int), intent(in) :: status
        character(len=*), intent(in) :: message
        integer :: length

        error%status = status
        length = min(len(message), size(error%message) - 1)
        error%message(:length + 1) = transfer(message(:length)//c_null_char, error%message)
    end subroutine set_error

    subroutine reject_argument(error, message)
        type(c_error), intent(inout) :: error
        character(len=*), intent(in) :: message

        call set_error(error, CLMLP_ERROR_ARGUMENT, message)
    end subroutine reject_argument

    !> On failure, assigns `errmsg`, and terminates the program if `stat` is absent.
    subroutine report_status(error, stat, errmsg)
        type(c_error), intent(in), target :: error
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        character(len=:), allocatable :: message
        type(c_ptr) :: address

        if (present(stat)) stat = error%status
        if (error%status == CLMLP_OK) return
        ! As an actual argument, this c_loc would make gfortran 12 pass an extra hidden length.
        address = c_loc(error%message)
        call read_c_string(address, message)
        if (present(errmsg)) errmsg = message
        if (present(stat)) return
        write (error_unit, "(2a)") "clmlp: ", message
        flush (error_unit)
        error stop 1
    end subroutine report_status
end module clmlp_errors
