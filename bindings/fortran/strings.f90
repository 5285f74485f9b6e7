!> Converts between Fortran's strings and C's.
!>
!> No function here returns a deferred-length string, because gfortran keeps the length of such a
!> result in a static variable, which is not thread-safe.
module clmlp_strings
    use, intrinsic :: iso_c_binding, only: c_char, c_f_pointer, c_loc, c_null_char, c_null_ptr, &
        c_ptr, c_size_t
    implicit none
    private
    public :: c_string, make_c_string, read_c_string, format_integer

    type :: c_string
        character(kind=c_char), allocatable :: characters(:)
    end type c_string

    interface
        function c_strlen(text) bind(c, name="strlen")
            import
            implicit none
            type(c_ptr), value :: text
            integer(c_size_t) :: c_strlen
        end function c_strlen
    end interface

contains

    !> Copies `text` to `storage` without its trailing blanks. `address` is NULL if `text` is absent
    !> or blank.
    subroutine make_c_string(text, storage, address)
        character(len=*), intent(in), optional :: text
        type(c_string), intent(out), target :: storage
        type(c_ptr), intent(out) :: address

        address = c_null_ptr
        if (.not. present(text)) return
        if (text == "") return
        allocate (storage%characters(len_trim(text) + 1))
        storage%characters(:) = transfer(trim(text)//c_null_char, storage%characters)
        address = c_loc(storage%characters)
    end subroutine make_c_string

    subroutine read_c_string(address, text)
        type(c_ptr), intent(in) :: address
        character(len=:), allocatable, intent(out) :: text
        character(kind=c_char), pointer :: characters(:)
        integer :: i

        call c_f_pointer(address, characters, [c_strlen(address)])
        allocate (character(len=size(characters)) :: text)
        do i = 1, len(text)
            text(i:i) = characters(i)
        end do
    end subroutine read_c_string

    pure function count_characters(number) result(character_count)
        integer(c_size_t), intent(in) :: number
        integer :: character_count
        character(len=20) :: digits

        write (digits, "(i0)") number
        character_count = len_trim(digits)
    end function count_characters

    function format_integer(number) result(text)
        integer(c_size_t), intent(in) :: number
        character(len=count_characters(number)) :: text

        write (text, "(i0)") number
    end function format_integer
end module clmlp_strings
