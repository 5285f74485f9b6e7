!> Runs an instance on arrays of any kind and strides.
module clmlp_execution
    use, intrinsic :: iso_c_binding, only: c_size_t
    use clmlp_arrays, only: array_view, copy_array
    use clmlp_c_api, only: CLMLP_OK, c_error, c_net_run_typed, c_typed_array
    use clmlp_instances, only: net_instance
    use clmlp_ports, only: assign_arrays, bind_array, check_shape, reject_port, reserve_output
    implicit none
    private
    public :: run_on_arrays, run_on_stored_inputs

contains

    subroutine run_on_arrays(instance, inputs, outputs, error)
        type(net_instance), intent(inout), target :: instance
        type(array_view), intent(in) :: inputs(:), outputs(:)
        type(c_error), intent(inout) :: error
        integer(c_size_t) :: row_count

        row_count = -1
        call assign_arrays(instance%inputs, "input", inputs, row_count, error)
        if (error%status /= CLMLP_OK) return
        call assign_arrays(instance%outputs, "output", outputs, row_count, error)
        if (error%status == CLMLP_OK) call run_assigned_arrays(instance, row_count, error)
    end subroutine run_on_arrays

    subroutine run_on_stored_inputs(instance, error)
        type(net_instance), intent(inout), target :: instance
        type(c_error), intent(inout) :: error
        integer(c_size_t) :: row_count
        integer :: i

        instance%outputs%has_values = .false.
        row_count = -1
        do i = 1, size(instance%inputs)
            associate (input => instance%inputs(i))
                if (input%has_values) then
                    input%array = input%owned_array
                    call check_shape(input, input%array, row_count, error)
                else if (input%needs_array) then
                    call reject_port(input, "has no values: call set_input", error)
                end if
            end associate
            if (error%status /= CLMLP_OK) return
        end do
        row_count = max(row_count, 0_c_size_t)
        do i = 1, size(instance%outputs)
            call reserve_output(instance%outputs(i), row_count, instance%element_type, error)
        end do
        if (error%status == CLMLP_OK) call run_assigned_arrays(instance, row_count, error)
        instance%outputs%has_values = error%status == CLMLP_OK
    end subroutine run_on_stored_inputs

    subroutine run_assigned_arrays(instance, row_count, error)
        type(net_instance), intent(inout), target :: instance
        integer(c_size_t), intent(in) :: row_count
        type(c_error), intent(inout) :: error
        type(c_typed_array) :: output_array
        integer :: i

        if (row_count == 0) return
        do i = 1, size(instance%inputs)
            call bind_array(instance%inputs(i), instance%element_type, instance%input_arrays(i), &
                error)
        end do
        do i = 1, size(instance%outputs)
            call bind_array(instance%outputs(i), instance%element_type, output_array, error)
            instance%output_addresses(i) = output_array%data
        end do
        if (error%status /= CLMLP_OK) return
        error%status = c_net_run_typed(instance%handle, instance%input_arrays, &
            instance%output_addresses, row_count, error)
        if (error%status /= CLMLP_OK) return
        do i = 1, size(instance%outputs)
            associate (output => instance%outputs(i))
                if (output%is_staged) call copy_array(output%staged_array, output%array)
            end associate
        end do
    end subroutine run_assigned_arrays
end module clmlp_execution
