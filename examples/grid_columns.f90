!> OpenMP threads call one model for each column of a grid, as a climate model calls a
!> parametrisation. The model maps a column's levels to its tendencies.
!>
!> Usage: grid-columns MODEL
program grid_columns
    use, intrinsic :: iso_fortran_env, only: real64
    use clmlp, only: clmlp_net, clmlp_port
    implicit none

    integer, parameter :: longitude_count = 96, latitude_count = 48
    character(len=4096) :: path
    type(clmlp_net) :: net, thread_net
    type(clmlp_port), allocatable :: inputs(:), outputs(:)
    real(real64), allocatable :: state(:, :, :), tendency(:, :, :)
    integer :: i, j, level

    if (command_argument_count() /= 1) error stop "Usage: grid-columns MODEL"
    call get_command_argument(1, path)
    call net%load(path)
    call net%get_ports(inputs, outputs)

    ! The level is the last index, so a column is not contiguous.
    allocate (state(longitude_count, latitude_count, inputs(1)%width))
    allocate (tendency(longitude_count, latitude_count, outputs(1)%width))
    do concurrent(i=1:longitude_count, j=1:latitude_count, level=1:inputs(1)%width)
        state(i, j, level) = sin(0.1_real64*i*level)*cos(0.1_real64*j)
    end do

    ! Each thread has a clone, which shares the packed weights. In a time loop, keep the clones.
    !$omp parallel default(none) shared(net, state, tendency) private(thread_net)
    call net%clone(thread_net)
    !$omp do collapse(2)
    do j = 1, latitude_count
        do i = 1, longitude_count
            call thread_net%run(state(i, j, :), tendency(i, j, :))
        end do
    end do
    !$omp end do
    call thread_net%destroy()
    !$omp end parallel

    print "(a, es14.7)", "Root mean square tendency: ", sqrt(sum(tendency**2)/size(tendency))
    call net%destroy()
    deallocate (inputs, outputs, state, tendency)
end program grid_columns
