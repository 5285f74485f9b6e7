!> A Fortran client that check.sh builds outside the checkout. It prints the model's output.
program consumer
    use, intrinsic :: iso_fortran_env, only: real64
    use clmlp, only: clmlp_net
    implicit none

    character(len=256) :: path
    type(clmlp_net) :: net
    real(real64) :: y(1)
    integer :: stat

    call get_command_argument(1, path)
    call net%load(path, stat=stat)
    if (stat /= 0) error stop "cannot load the model"
    call net%run([-1.0_real64, -2.0_real64], y)
    print "(f6.3)", y
    call net%destroy()
end program consumer
