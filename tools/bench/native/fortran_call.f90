!> Timed functions that call clmlp through the Fortran module. They use module variables in place of
!> a context argument, because the benchmark times one net at a time.
module fortran_call
    use, intrinsic :: iso_c_binding, only: c_char, c_f_pointer, c_null_ptr, c_ptr, c_size_t
    use, intrinsic :: iso_fortran_env, only: real32, real64
    use clmlp, only: clmlp_net
    implicit none
    private
    public :: set_up_fortran_call, run_fortran_row_real32, run_fortran_row_real64, &
        run_fortran_batch_real32, run_fortran_batch_real64

    type(clmlp_net) :: net
    real(real32), pointer, contiguous :: x32(:, :), y32(:, :), x_row32(:), y_row32(:)
    real(real64), pointer, contiguous :: x64(:, :), y64(:, :), x_row64(:), y_row64(:)

contains

    !> `x` and `y` have the element type of the function that will be timed.
    subroutine set_up_fortran_call(path, path_length, x, input_width, y, output_width, row_count) &
        bind(c)
        integer(c_size_t), value :: path_length, input_width, output_width, row_count
        character(kind=c_char), intent(in) :: path(path_length)
        type(c_ptr), value :: x, y

        call net%destroy()
        call net%load(transfer(path, repeat(" ", path_length)), device="host")
        call net%prepare(int(row_count), int(row_count))
        call c_f_pointer(x, x32, [input_width, row_count])
        call c_f_pointer(y, y32, [output_width, row_count])
        call c_f_pointer(x, x64, [input_width, row_count])
        call c_f_pointer(y, y64, [output_width, row_count])
        x_row32 => x32(:, 1)
        y_row32 => y32(:, 1)
        x_row64 => x64(:, 1)
        y_row64 => y64(:, 1)
    end subroutine set_up_fortran_call

    type(c_ptr) function run_fortran_row_real32() bind(c) result(message)
        call net%run(x_row32, y_row32)
        message = c_null_ptr
    end function run_fortran_row_real32

    type(c_ptr) function run_fortran_row_real64() bind(c) result(message)
        call net%run(x_row64, y_row64)
        message = c_null_ptr
    end function run_fortran_row_real64

    type(c_ptr) function run_fortran_batch_real32() bind(c) result(message)
        call net%run(x32, y32)
        message = c_null_ptr
    end function run_fortran_batch_real32

    type(c_ptr) function run_fortran_batch_real64() bind(c) result(message)
        call net%run(x64, y64)
        message = c_null_ptr
    end function run_fortran_batch_real64
end module fortran_call
